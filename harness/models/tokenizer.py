"""A made-up tokenizer that has a model's special tokens, at the ids that its config gives."""

import itertools
import string
from collections.abc import Mapping

from harness.errors import BadInput
from harness.models.files import Files, as_file

#: Several times the largest vocabulary in use.
_MOST_TOKENS = 1 << 21
_END = "<|end_of_text|>"
#: How byte-level BPE spells a space.
_SPACE = "\u0120"
_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message['content'] is string %}{{ message['content'] }}"
    "{% else %}{% for part in message['content'] %}"
    "{% if part['type'] == 'text' %}{{ part['text'] }}{% else %}IMAGE{% endif %}"
    "{% endfor %}{% endif %}{% endfor %}"
)


def tokenizer_files(
    tokens: Mapping[str, int | None], image: str, settings: Mapping[str, object]
) -> Files:
    """A token whose id is None gets a free one. `image` stands for an image in a chat."""
    words = [_SPACE + letter for letter in string.ascii_lowercase]
    fixed = {token: number for token, number in tokens.items() if number is not None}
    for token, number in fixed.items():
        if type(number) is not int or not 0 <= number < _MOST_TOKENS:
            raise BadInput(
                f"the model's config.json gives {token} the id {number!r}, "
                f"but it must be a whole number below {_MOST_TOKENS:,}"
            )
    free = (number for number in itertools.count() if number not in fixed.values())
    others = [*_alphabet(), *words, _END, *(token for token in tokens if token not in fixed)]
    vocabulary = dict(zip(others, free, strict=False)) | fixed
    # At each copy, `tokenizers` prints every id that has no token: megabytes of them.
    unused = sorted(set(range(max(vocabulary.values()))) - set(vocabulary.values()))
    vocabulary |= {f"<{number}>": number for number in unused}

    exact = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = {
        vocabulary[token]: {"content": token, "special": not token.isspace(), **exact}
        for token in sorted([_END, *tokens], key=vocabulary.__getitem__)
    }
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": number, **token} for number, token in added.items()],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [" ".join(w) for w in words]},
    }
    template = _TEMPLATE.replace("IMAGE", image)
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"), _END),
        "added_tokens_decoder": added,
        "chat_template": template,
        **settings,
    }
    return {
        "tokenizer.json": as_file(tokenizer),
        "tokenizer_config.json": as_file(config),
        "chat_template.jinja": template.encode(),
    }


def _alphabet() -> list[str]:
    """A character for each byte: itself if it is visible, and else one from past Latin-1."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [*map(chr, visible), *(chr(0x100 + n) for n in range(0x100 - len(visible)))]

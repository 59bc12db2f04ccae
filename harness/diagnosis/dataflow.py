"""Follows a value through Python source, from the line that read it to a line that failed.

It sees assignments, returns and arguments by name alone, so its answer is a likelihood.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

#: Each frame's file and line, outermost first.
Stack = Sequence[tuple[str, int]]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.While)
#: What a tensor has whatever its values are.
_UNAFFECTED = {"device", "dtype"}
#: PyTorch's functions that read a result's size from the GPU, those that take a size, and those
#: by which a program asks for a value.
_COUNTING = re.compile(r"nonzero|argwhere|where|masked_select|unique\w*|bincount|repeat_interleave")
_SIZED = re.compile(r"(new_)?(empty|zeros|ones|full|randn?)|arange|randperm|repeat")
_CONVERTING = re.compile(r"item|tolist|cpu|to|copy_|int|float|bool|equal|allclose|print|format")


@dataclass(frozen=True)
class _Statement:
    node: ast.stmt
    file: str
    #: The function or module that it belongs to.
    scope: ast.AST
    #: The blocks around it in that scope, outermost first.
    blocks: tuple[ast.stmt, ...]


class Dataflow:
    """Parses each file once."""

    def __init__(self) -> None:
        self._files: dict[str, list[_Statement]] = {}

    def has_source(self, file: str) -> bool:
        return bool(self._statements(file))

    def reaches(self, read: Stack, failure: Stack) -> bool:
        """Whether the failing statement depends on what was read at the end of the first stack."""
        failing = self._locate(failure)
        for depth, source in enumerate(self._sources(read)):
            shared = [at for at, each in enumerate(failing) if each.scope is source.scope]
            if shared:
                target, *callees = failing[shared[-1] :]
                names = self._tainted(source, target)
                # One call that both stacks pass through, as in a wrapper, was made twice.
                one_call = depth and callees and len(_calls(target.node)) < 2
                handed_on = (target is source and not one_call) or _depends(target, names)
                if self._fails(target, callees, names, handed_on):
                    return True
            attributes = {name for name in self._tainted(source) if name.startswith("self.")}
            for at, each in enumerate(failing):
                used = attributes and each.file == source.file and self._uses(each, attributes)
                if used and self._fails(each, failing[at + 1 :], set(), handed_on=True):
                    return True
        return False

    def ends_a_loop(self, read: Stack) -> bool:
        """Whether a `while` loop waits for what was read."""
        for source in self._sources(read):
            for each in self._in_scope(source):
                loops = [b for b in (*each.blocks, each.node) if isinstance(b, ast.While)]
                exits = isinstance(each.node, ast.While | ast.Break | ast.Return)
                if exits and loops and loops[-1] in (*source.blocks, source.node):
                    decides = source.node in (each.node, *each.blocks[-1:])
                    if decides or _depends(each, self._tainted(source, each)):
                        return True
        return False

    def sizes_a_tensor(self, read: Stack) -> bool:
        """Whether PyTorch read it for a result's size, or the program makes a tensor of it."""
        if any(_counts(each.node) for each in self._locate(read)[-1:]):
            return True
        for source in self._sources(read):
            for each in self._in_scope(source):
                sizes = [size for call in _calls(each.node, _SIZED) for size in _sizes(call)]
                if each is source and any(_calls(size, _CONVERTING) for size in sizes):
                    return True
                if sizes and self._tainted(source, each) & _operands(sizes):
                    return True
        return False

    def _fails(
        self, target: _Statement, callees: list[_Statement], names: set[str], handed_on: bool
    ) -> bool:
        """Follows the value down the calls that were under way, in arguments or in globals."""
        for callee in callees:
            visible = isinstance(target.scope, ast.Module) and callee.file == target.file
            inherited = names - _parameters(callee.scope) if visible else set()
            given = _parameters(callee.scope) if handed_on else set()
            handed_on = self._uses(callee, inherited | given)
        return handed_on

    def _uses(self, target: _Statement, names: set[str]) -> bool:
        """Whether it depends on any of the names that its scope started with."""
        earlier = [s for s in self._in_scope(target) if s.node.lineno < target.node.lineno]
        return _depends(target, _propagate(names, earlier))

    def _sources(self, read: Stack) -> Iterator[_Statement]:
        """The statement that read the value, then each caller's to which it was returned."""
        for source in reversed(self._locate(read)):
            yield source
            returns = [s for s in self._in_scope(source) if _is_return(s.node)]
            if not any(
                each is source or _names(each.node) & self._tainted(source, each)
                for each in returns
            ):
                return

    def _tainted(self, source: _Statement, target: _Statement | None = None) -> set[str]:
        """The names that hold the value when the target is reached, or at the scope's end."""
        scope, start = self._in_scope(source), source.node.lineno
        end = target.node.lineno if target else float("inf")
        path = [each for each in scope if start < each.node.lineno < end]
        if target and end <= start:
            shared = (b for b in reversed(source.blocks) if b in (*target.blocks, target.node))
            loop = next((block for block in shared if isinstance(block, _LOOPS)), None)
            if loop is None:
                return set()
            body = [each for each in scope if loop in each.blocks]
            path = [each for each in body if each.node.lineno > start]
            path += [each for each in body if each.node.lineno < end]
        # A condition is no name, so the block that it guards stands for it.
        return _propagate(_targets(source.node) | {_block(source.node)}, path)

    def _in_scope(self, statement: _Statement) -> list[_Statement]:
        return [each for each in self._statements(statement.file) if each.scope is statement.scope]

    def _locate(self, stack: Stack) -> list[_Statement]:
        """A comprehension's frame counts as its statement's, and one without source not at all."""
        found: list[_Statement] = []
        for file, line in stack:
            around = (
                each
                for each in reversed(self._statements(file))
                if each.node.lineno <= line <= (each.node.end_lineno or 0)
            )
            if (statement := next(around, None)) and statement not in found[-1:]:
                found.append(statement)
        return found

    def _statements(self, file: str) -> list[_Statement]:
        if file not in self._files:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    tree = ast.parse(Path(file).read_bytes())
                self._files[file] = list(_walk(tree, file, tree, ()))
            except (OSError, SyntaxError, ValueError, RecursionError):
                self._files[file] = []
        return self._files[file]


def _walk(
    node: ast.AST, file: str, scope: ast.AST, blocks: tuple[ast.stmt, ...]
) -> Iterator[_Statement]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _FUNCTIONS):
            yield from _walk(child, file, child, ())
        elif isinstance(child, ast.stmt):
            yield _Statement(child, file, scope, blocks)
            yield from _walk(child, file, scope, (*blocks, child))
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _walk(child, file, scope, blocks)


def _propagate(names: set[str], path: list[_Statement]) -> set[str]:
    names = set(names)
    for each in path:
        if _names(each.node) & names:
            names |= _targets(each.node) | {_block(each.node)}
        elif isinstance(each.node, ast.Assign) and not each.blocks:
            names -= {target.id for target in each.node.targets if isinstance(target, ast.Name)}
    return names


def _depends(statement: _Statement, names: set[str]) -> bool:
    """On its operands or, if it only raises or leaves, on the condition right above it."""
    guarded = isinstance(statement.node, ast.Raise | ast.Break | ast.Return) and statement.blocks
    guard = statement.blocks[-1] if guarded else None
    return bool(_names(statement.node) & names) or (
        isinstance(guard, ast.If) and _block(guard) in names
    )


def _block(node: ast.stmt) -> str:
    return f"line {node.lineno}"


def _expressions(node: ast.AST) -> Iterator[ast.AST]:
    """All that the statement itself evaluates, without its blocks."""
    for child in ast.iter_child_nodes(node):
        unaffected = isinstance(child, ast.Attribute) and child.attr in _UNAFFECTED
        message = isinstance(node, ast.Assert) and child is node.msg
        if not (isinstance(child, ast.stmt) or unaffected or message):
            yield child
            yield from _expressions(child)


def _name(node: ast.AST) -> str | None:
    """`x`, or `self.x`, of which any item or attribute is a part."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
            return f"self.{node.attr}"
        node = node.value
    return node.id if isinstance(node, ast.Name) and node.id != "self" else None


def _names(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Raise):  # A value that it merely quotes is not its cause.
        return set()
    return _named(node, ast.Load) | (_targets(node) if isinstance(node, ast.AugAssign) else set())


def _targets(node: ast.stmt) -> set[str]:
    """What it assigns to, or fills in with a method such as `append` or `copy_`."""
    methods = [call.func for call in _calls(node) if isinstance(call.func, ast.Attribute)]
    filled = (_name(each.value) for each in methods if each.attr in ("append", "extend", "copy_"))
    return _named(node, ast.Store) | set(filter(None, filled))


def _named(node: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    parts = (each for each in _expressions(node) if isinstance(getattr(each, "ctx", None), context))
    return set(filter(None, map(_name, parts)))


def _calls(node: ast.AST, named: re.Pattern[str] | None = None) -> list[ast.Call]:
    calls = (each for each in (node, *_expressions(node)) if isinstance(each, ast.Call))
    return [call for call in calls if not named or named.fullmatch(_callee(call))]


def _callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _sizes(call: ast.Call) -> list[ast.expr]:
    return call.args[:1] if _callee(call).endswith("full") else call.args


def _operands(expressions: list[ast.expr]) -> set[str]:
    return set().union(*(_named(ast.Expr(each), ast.Load) for each in expressions))


def _counts(node: ast.stmt) -> bool:
    """Whether a statement that read from the GPU did so for `nonzero`, its like, or a mask."""
    if any(_callee(call) != "where" or len(call.args) == 1 for call in _calls(node, _COUNTING)):
        return True
    parts = list(_expressions(node))
    if _calls(node, _CONVERTING) or any(isinstance(part, ast.JoinedStr) for part in parts):
        return False
    picks = (p for p in parts if isinstance(p, ast.Subscript) and isinstance(p.ctx, ast.Load))
    computes = isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
    return computes and any(not isinstance(p.slice, ast.Constant | ast.Slice) for p in picks)


def _is_return(node: ast.stmt) -> bool:
    yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in _expressions(node))
    return yields or isinstance(node, ast.Return)


def _parameters(scope: ast.AST) -> set[str]:
    arguments = ast.walk(scope.args) if isinstance(scope, _FUNCTIONS) else ()
    return {each.arg for each in arguments if isinstance(each, ast.arg)} - {"self"}

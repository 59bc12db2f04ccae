import vllm

if __name__ == "__main__":
    vllm.LLM(
        "./model",
        load_format="dummy",
        skip_tokenizer_init=True,
        enforce_eager=True,
        block_size=32,
        gpu_memory_utilization=0.002,
    )

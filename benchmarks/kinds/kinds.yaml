# A small made-up model of each kind. Each is only a config.json, which study.py writes.
card: H100

params:
  max_model_len: 1024
  max_num_seqs: 4
  max_num_batched_tokens: 1024
  gpu_memory_utilization: 0.5
  cuda_graph_sizes: [4]
  num_prompts: 2
  prompt_len: 32

engines:
  vllm:
    # Whole graphs, without torch.compile, which would take most of the time.
    engine_args.compilation_config: {mode: 0, cudagraph_mode: FULL_DECODE_ONLY}
  sglang: {}

shapes:
  - &decoder
    hidden_act: silu
    hidden_size: 1024
    intermediate_size: 4096
    num_hidden_layers: 2
    num_attention_heads: 8
    num_key_value_heads: 4
    vocab_size: 4096
    max_position_embeddings: 2048
    rms_norm_eps: 1.0e-5
    tie_word_embeddings: false
    torch_dtype: bfloat16
  - &llama {<<: *decoder, architectures: [LlamaForCausalLM], model_type: llama}
  - &tower
    {hidden_size: 256, intermediate_size: 512, num_hidden_layers: 2, num_attention_heads: 4}

# `params` are for every engine, and those under an engine's name for it alone.
kinds:
  fp8:
    title: fp8 weights
    config:
      <<: *llama
      quantization_config: {quant_method: fp8, activation_scheme: dynamic}

  fp8-on-load:
    title: fp8, quantized as it loads
    config: *llama
    params: {engine_args.quantization: fp8}

  w8a8:
    title: w8a8 weights
    config:
      <<: *llama
      quantization_config:
        quant_method: compressed-tensors
        format: int-quantized
        ignore: [lm_head]
        config_groups:
          all:
            targets: [Linear]
            weights: {type: int, num_bits: 8, symmetric: true, strategy: channel}
            input_activations:
              {type: int, num_bits: 8, symmetric: true, strategy: token, dynamic: true}

  awq:
    title: AWQ weights
    config:
      <<: *llama
      torch_dtype: float16
      quantization_config:
        {quant_method: awq, bits: 4, group_size: 128, zero_point: true, version: gemm}

  gptq:
    title: GPTQ weights
    config:
      <<: *llama
      torch_dtype: float16
      quantization_config: {quant_method: gptq, bits: 4, group_size: 128, sym: true, desc_act: false}

  mxfp4:
    title: mxfp4 experts (gpt-oss)
    config:
      <<: *decoder
      architectures: [GptOssForCausalLM]
      model_type: gpt_oss
      head_dim: 64
      num_attention_heads: 16
      intermediate_size: 1024
      num_local_experts: 32
      num_experts_per_tok: 4
      layer_types: [sliding_attention, full_attention]
      sliding_window: 128
      swiglu_limit: 7.0
      attention_bias: true
      rope_theta: 150000
      rope_scaling:
        rope_type: yarn
        factor: 2.0
        original_max_position_embeddings: 1024
        beta_fast: 32.0
        beta_slow: 1.0
      quantization_config: {quant_method: mxfp4}

  fp8-kv:
    title: fp8 KV cache
    config: *llama
    vllm: {engine_args.kv_cache_dtype: fp8}
    sglang: {engine_args.kv_cache_dtype: fp8_e4m3}

  gemma3:
    title: Images, of one size (Gemma 3)
    params: {images: 1}
    sglang: {engine_args.enable_multimodal: true}
    config:
      architectures: [Gemma3ForConditionalGeneration]
      model_type: gemma3
      torch_dtype: bfloat16
      mm_tokens_per_image: 16
      boi_token_index: 4000
      eoi_token_index: 4001
      image_token_index: 4002
      text_config:
        <<: *decoder
        model_type: gemma3_text
        hidden_act: null
        tie_word_embeddings: true
        head_dim: 128
        sliding_window: 256
        layer_types: [sliding_attention, full_attention]
      vision_config: {<<: *tower, model_type: siglip_vision_model, image_size: 112, patch_size: 14}

  qwen3-vl:
    title: Images, of any size (Qwen3-VL)
    params: {images: 2, image_size: 256}
    config:
      architectures: [Qwen3VLForConditionalGeneration]
      model_type: qwen3_vl
      torch_dtype: bfloat16
      tie_word_embeddings: false
      vision_start_token_id: 4000
      vision_end_token_id: 4001
      image_token_id: 4002
      video_token_id: 4003
      text_config:
        <<: *decoder
        model_type: qwen3_vl_text
        head_dim: 128
        rope_scaling: {rope_type: default, mrope_interleaved: true, mrope_section: [24, 20, 20]}
      vision_config:
        model_type: qwen3_vl
        depth: 2
        hidden_size: 256
        intermediate_size: 512
        num_heads: 4
        out_hidden_size: 1024
        deepstack_visual_indexes: [0]

  lora:
    title: LoRA
    config: *llama
    params: {engine_args.enable_lora: true, engine_args.max_lora_rank: 16}
    sglang: {engine_args.lora_target_modules: [all]}

  eagle3:
    title: An EAGLE-3 draft
    # EAGLE-3 reads three of the model's layers.
    config: {<<: *llama, num_hidden_layers: 8}
    draft: {<<: *llama, num_hidden_layers: 1, draft_vocab_size: 1024}
    # vLLM renames a draft's class itself. Drafts that are made for SGLang name it.
    sglang_draft: {architectures: [LlamaForCausalLMEagle3]}
    params: {output_len: 8}
    vllm:
      engine_args.speculative_config:
        {method: eagle3, model: ./eagle3/draft, num_speculative_tokens: 3}
    sglang:
      engine_args.speculative_algorithm: EAGLE3
      engine_args.speculative_draft_model_path: ./eagle3/draft
      engine_args.speculative_num_steps: 3
      engine_args.speculative_eagle_topk: 1
      engine_args.speculative_num_draft_tokens: 4

  hybrid:
    title: Mamba-2 and attention (Granite 4)
    config:
      <<: *decoder
      architectures: [GraniteMoeHybridForCausalLM]
      model_type: granitemoehybrid
      layer_types: [mamba, attention]
      position_embedding_type: nope
      num_local_experts: 0
      num_experts_per_tok: 0
      shared_intermediate_size: 4096
      mamba_n_heads: 32
      mamba_d_head: 64
      mamba_d_state: 64
      mamba_chunk_size: 64

  delta-net:
    title: Linear attention and attention (Qwen3-Next)
    config:
      <<: *decoder
      architectures: [Qwen3NextForCausalLM]
      model_type: qwen3_next
      layer_types: [linear_attention, full_attention]
      full_attention_interval: 2
      head_dim: 128
      linear_num_key_heads: 4
      linear_num_value_heads: 8
      num_experts: 8
      num_experts_per_tok: 2
      moe_intermediate_size: 512
      shared_expert_intermediate_size: 512

  mamba:
    title: Mamba alone
    config:
      architectures: [MambaForCausalLM]
      model_type: mamba
      hidden_size: 1024
      num_hidden_layers: 2
      vocab_size: 4096
      torch_dtype: bfloat16

  mla:
    title: MLA (DeepSeek-V2)
    config:
      <<: *decoder
      architectures: [DeepseekV2ForCausalLM]
      model_type: deepseek_v2
      num_attention_heads: 16
      num_key_value_heads: 16
      q_lora_rank: null
      kv_lora_rank: 512
      qk_nope_head_dim: 128
      qk_rope_head_dim: 64
      v_head_dim: 128
      first_k_dense_replace: 1
      moe_layer_freq: 1
      moe_intermediate_size: 512
      n_routed_experts: 8
      n_shared_experts: 1
      num_experts_per_tok: 2
      n_group: 1
      topk_group: 1
      scoring_func: softmax

  pooling:
    title: Pooling (BERT)
    config:
      architectures: [BertModel]
      model_type: bert
      hidden_size: 1024
      intermediate_size: 4096
      num_hidden_layers: 2
      num_attention_heads: 16
      vocab_size: 4096
      max_position_embeddings: 1024
      position_embedding_type: absolute
      torch_dtype: float16
    params: {cuda_graph_sizes: eager}
    sglang: {engine_args.is_embedding: true}

# The hyper-parameters of the study's models that the harness does not ship, as in config.json.
# `like` starts from another model, shipped or in this file.
#
# Those of mistral-small-3.1, kimi-vl-a3b, llama-3-8b-eagle, gemma-3-4b's text model and the
# quantization blocks were not checked against the models' own files, only by their weights' size.

llama-3-8b: {like: llama-3.1-8b, max_position_embeddings: 8192, rope_scaling: null}

qwen3-30b-a3b-2507: {like: qwen3-30b-a3b, max_position_embeddings: 262144, rope_theta: 10000000}

qwen2.5-72b:
  like: qwen2.5-7b
  num_hidden_layers: 80
  hidden_size: 8192
  intermediate_size: 29568
  num_attention_heads: 64
  num_key_value_heads: 8

# Mixtures of experts

mixtral-8x7b:
  like: llama-3-8b
  architectures: [MixtralForCausalLM]
  model_type: mixtral
  vocab_size: 32000
  max_position_embeddings: 32768
  rope_theta: 1000000.0
  num_local_experts: 8
  num_experts_per_tok: 2

deepseek-v2-lite:
  <<: &deepseek
    torch_dtype: bfloat16
    num_hidden_layers: 27
    hidden_size: 2048
    hidden_act: silu
    num_attention_heads: 16
    num_key_value_heads: 16
    kv_lora_rank: 512
    q_lora_rank: null
    qk_nope_head_dim: 128
    qk_rope_head_dim: 64
    v_head_dim: 128
    moe_intermediate_size: 1408
    n_routed_experts: 64
    n_shared_experts: 2
    num_experts_per_tok: 6
    n_group: 1
    topk_group: 1
    first_k_dense_replace: 1
    moe_layer_freq: 1
    tie_word_embeddings: false
  architectures: [DeepseekV2ForCausalLM]
  model_type: deepseek_v2
  vocab_size: 102400
  max_position_embeddings: 163840
  intermediate_size: 10944
  topk_method: greedy
  scoring_func: softmax
  norm_topk_prob: false
  routed_scaling_factor: 1.0
  rms_norm_eps: 1.0e-06
  rope_theta: 10000
  rope_scaling:
    type: yarn
    factor: 40
    beta_fast: 32
    beta_slow: 1
    mscale: 0.707
    mscale_all_dim: 0.707
    original_max_position_embeddings: 4096

# Quantized

llama-3.1-8b-awq:
  like: llama-3.1-8b
  torch_dtype: float16
  quantization_config: &awq {quant_method: awq, version: gemm, bits: 4, group_size: 128, zero_point: true}

qwen2.5-7b-awq: {like: qwen2.5-7b, torch_dtype: float16, quantization_config: *awq}

qwen2.5-7b-gptq-int8:
  like: qwen2.5-7b
  torch_dtype: float16
  quantization_config: {quant_method: gptq, bits: 8, group_size: 128, sym: true, desc_act: false}

llama-3.1-8b-w8a8:
  like: llama-3.1-8b
  quantization_config:
    quant_method: compressed-tensors
    format: int-quantized
    ignore: [lm_head]
    config_groups:
      linear:
        targets: [Linear]
        weights: {type: int, num_bits: 8, strategy: channel}
        input_activations: {type: int, num_bits: 8, strategy: token, dynamic: true}

llama-3.3-70b-fp8:
  like: llama-3.1-8b
  num_hidden_layers: 80
  hidden_size: 8192
  intermediate_size: 28672
  num_attention_heads: 64
  quantization_config:
    quant_method: compressed-tensors
    format: float-quantized
    ignore: [lm_head]
    config_groups:
      linear:
        targets: [Linear]
        weights: {type: float, num_bits: 8, strategy: channel}
        input_activations: {type: float, num_bits: 8, strategy: token, dynamic: true}

# transformers' defaults alternate sliding and full attention, as the model does.
gpt-oss-20b:
  architectures: [GptOssForCausalLM]
  model_type: gpt_oss
  torch_dtype: bfloat16
  vocab_size: 201088
  max_position_embeddings: 131072
  num_hidden_layers: 24
  hidden_size: 2880
  intermediate_size: 2880
  num_attention_heads: 64
  num_key_value_heads: 8
  head_dim: 64
  sliding_window: 128
  num_local_experts: 32
  num_experts_per_tok: 4
  swiglu_limit: 7.0
  tie_word_embeddings: false
  quantization_config: {quant_method: mxfp4}

# Drafts

llama-3-8b-eagle:
  like: llama-3-8b
  torch_dtype: float16
  num_hidden_layers: 1
  max_position_embeddings: 2048

llama-3.1-8b-eagle3: {like: llama-3-8b-eagle, rope_theta: 10000.0, draft_vocab_size: 32000}

qwen3-8b-eagle3:
  like: qwen3-8b
  architectures: [LlamaForCausalLMEagle3]
  model_type: llama
  num_hidden_layers: 1
  draft_vocab_size: 32000

# Multimodal

gemma-3-4b:
  architectures: [Gemma3ForConditionalGeneration]
  model_type: gemma3
  torch_dtype: bfloat16
  mm_tokens_per_image: 256
  text_config:
    model_type: gemma3_text
    num_hidden_layers: 34
    hidden_size: 2560
    intermediate_size: 10240
    num_attention_heads: 8
    num_key_value_heads: 4
    head_dim: 256
    sliding_window: 1024
    rope_scaling: {rope_type: linear, factor: 8.0}
  vision_config:
    model_type: siglip_vision_model
    num_hidden_layers: 27
    hidden_size: 1152
    intermediate_size: 4304
    num_attention_heads: 16
    image_size: 896
    patch_size: 14
    vision_use_head: false

qwen3-vl-8b:
  architectures: [Qwen3VLForConditionalGeneration]
  model_type: qwen3_vl
  tie_word_embeddings: false
  text_config:
    model_type: qwen3_vl_text
    dtype: bfloat16
    vocab_size: 151936
    max_position_embeddings: 262144
    num_hidden_layers: 36
    hidden_size: 4096
    intermediate_size: 12288
    num_attention_heads: 32
    num_key_value_heads: 8
    head_dim: 128
    rope_scaling: {rope_type: default, mrope_section: [24, 20, 20], mrope_interleaved: true}
  vision_config:
    model_type: qwen3_vl
    depth: 27
    hidden_size: 1152
    intermediate_size: 4304
    out_hidden_size: 4096
    num_heads: 16
    patch_size: 16
    deepstack_visual_indexes: [8, 16, 24]

mistral-small-3.1:
  architectures: [Mistral3ForConditionalGeneration]
  model_type: mistral3
  torch_dtype: bfloat16
  tie_word_embeddings: false
  text_config:
    architectures: [MistralForCausalLM]
    model_type: mistral
    vocab_size: 131072
    max_position_embeddings: 131072
    num_hidden_layers: 40
    hidden_size: 5120
    intermediate_size: 32768
    num_attention_heads: 32
    num_key_value_heads: 8
    head_dim: 128
    sliding_window: null
    tie_word_embeddings: false
  vision_config:
    model_type: pixtral
    num_hidden_layers: 24
    hidden_size: 1024
    intermediate_size: 4096
    hidden_act: silu
    num_attention_heads: 16
    image_size: 1540
    patch_size: 14

kimi-vl-a3b:
  architectures: [KimiVLForConditionalGeneration]
  model_type: kimi_vl
  torch_dtype: bfloat16
  text_config:
    <<: *deepseek
    vocab_size: 163840
    max_position_embeddings: 131072
    intermediate_size: 11264
    topk_method: noaux_tc
    scoring_func: sigmoid
    norm_topk_prob: true
    routed_scaling_factor: 2.446
  vision_config:
    model_type: moonvit
    num_hidden_layers: 27
    hidden_size: 1152
    intermediate_size: 4304
    num_attention_heads: 16
    patch_size: 14

llama-4-scout:
  architectures: [Llama4ForConditionalGeneration]
  model_type: llama4
  torch_dtype: bfloat16
  text_config:
    model_type: llama4_text
    vocab_size: 202048
    max_position_embeddings: 10485760
    num_hidden_layers: 48
    hidden_size: 5120
    intermediate_size: 8192
    intermediate_size_mlp: 16384
    num_attention_heads: 40
    num_key_value_heads: 8
    head_dim: 128
    attention_chunk_size: 8192
    num_local_experts: 16
    num_experts_per_tok: 1
    rope_scaling:
      rope_type: llama3
      factor: 8.0
      low_freq_factor: 1.0
      high_freq_factor: 4.0
      original_max_position_embeddings: 8192
  vision_config:
    model_type: llama4_vision_model
    num_hidden_layers: 34
    hidden_size: 1408
    intermediate_size: 5632
    num_attention_heads: 16
    image_size: 336
    patch_size: 14
    vision_output_dim: 4096
    projector_input_dim: 4096
    projector_output_dim: 4096

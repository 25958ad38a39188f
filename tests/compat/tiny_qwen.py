"""Qwen's real processors and architectures, with a tokenizer of bytes and a few random weights."""

import tokenizers
import transformers

_VL_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}
_OMNI_TOKENS = {f"{kind}_token": f"<|{kind.upper()}|>" for kind in ("image", "video", "audio")} | {
    f"{kind}_{end}_token": f"<|{kind}_{end}|>" for kind in ("vision", "audio") for end in ("bos", "eos")
}
_TEMPLATE = (
    "{%% for m in messages %%}{%% for c in m.content %%}{{ c.text or '%s' }}{%% endfor %%}{%% endfor %%}"
)


def save_qwen3_vl(folder):
    tokenizer = _tokenizer(_VL_TOKENS)
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25_165_824}),
        _TEMPLATE % "<|vision_start|><|video_pad|><|vision_end|>",
    )
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": len(tokenizer)}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config=text,
        vision_config=vision | {"deepstack_visual_indexes": [0]},
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in _VL_TOKENS.items()},
    )
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return processor


def omni_processor(family):
    return getattr(transformers, f"{family}Processor")(
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2VLVideoProcessor(),
        transformers.WhisperFeatureExtractor(feature_size=128),
        _tokenizer(_OMNI_TOKENS),
        _TEMPLATE % "<|vision_bos|><|VIDEO|><|vision_eos|>",
    )


def save_qwen2_5_omni(folder):
    processor = omni_processor("Qwen2_5Omni")
    number = processor.tokenizer.convert_tokens_to_ids
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": len(processor.tokenizer)}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    audio = {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16, "d_model": 16}
    config = transformers.Qwen2_5OmniThinkerConfig(
        text_config=text,
        vision_config=vision,
        audio_config=audio | {"output_dim": 32},
        **{f"{kind}_token_index": number(f"<|{kind.upper()}|>") for kind in ("image", "video", "audio")},
        vision_start_token_id=number("<|vision_bos|>"),
        audio_start_token_id=number("<|audio_bos|>"),
        audio_end_token_id=number("<|audio_eos|>"),
    )
    transformers.Qwen2_5OmniThinkerForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)


def _tokenizer(special):
    vocabulary = {
        each: number for number, each in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))
    }
    return transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], extra_special_tokens=special)

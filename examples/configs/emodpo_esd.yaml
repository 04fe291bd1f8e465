# The recipe of Emo-DPO (Gao et al., arXiv 2409.10157) on the English speakers of ESD, with its official split.
#   accelerate launch examples/train_emodpo.py --config examples/configs/emodpo_esd.yaml --root ESD/
corpus: esd
model: FunAudioLLM/CosyVoice-300M-Instruct
output_dir: emodpo-esd

# From the paper, which trains on four GPUs.
sft_epochs: 2
num_train_epochs: 3
per_device_train_batch_size: 8
rejected: one
dpo_weight: 1.0
js_weight: 1.0
kl_weight: 1.0
sft_weight: 1.0
asr_model: openai/whisper-large-v3

# Ours, where the paper gives no value.
sft_batch_tokens: 2000
sft_instruction_dropout: 0.0
sft_learning_rate: 1.0e-5
learning_rate: 1.0e-5
beta: 0.1
kl_smoothing: 0.1
language: en
test_clips: 1500

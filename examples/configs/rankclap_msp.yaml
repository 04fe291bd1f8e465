# The recipe of EmotionRankCLAP (Chandra et al., arXiv 2505.23732) on MSP-Podcast.
#   accelerate launch examples/train_rankclap.py --config examples/configs/rankclap_msp.yaml --root MSP-Podcast/
corpus: msp-podcast
output_dir: rankclap-msp

# From the paper. Its audio encoder is probably this checkpoint, which brings its own attentive pooling.
audio_encoder: 3loi/SER-Odyssey-Baseline-WavLM-Multi-Attributes
text_encoder: distilbert/distilroberta-base
text_pooling: first
projection_dim: 512
head_size: 0
objective: rank
symmetric: false
dimensions: [valence, arousal]
augment: 0

# Believed to be the paper's, but not confirmed.
temperature: 1.0
batch_size: 64
learning_rate: 1.0e-4
weight_decay: 0.0

# Ours. The paper has a language model write the captions; any chat model will do.
captions: HuggingFaceTB/SmolLM2-1.7B-Instruct
caption_count: 5000
epochs: 15
precision: float32

"""EmotionRankCLAP: recordings and descriptions in one space, ordered by valence and arousal."""

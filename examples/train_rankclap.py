"""Train EmotionRankCLAP, from cached features unless an encoder is tuned.

python examples/train_rankclap.py --corpus crema-d --root CREMA-D/ --output_dir out
accelerate launch examples/train_rankclap.py --config examples/configs/rankclap_msp.yaml --root MSP-Podcast/
"""

from dataclasses import dataclass, field

from trl import TrlParser

from hf_emotion import ClapRecipe, load_corpus, train_rank_clap


@dataclass
class ScriptArguments:
    corpus: str = field(metadata={"help": "a corpus's name, a manifest, a folder per emotion or a Hub dataset id"})
    output_dir: str
    root: str | None = field(default=None, metadata={"help": "the folder of a named corpus, or of a manifest's clips"})
    rating_range: list[float] = field(default_factory=lambda: [0, 1], metadata={"help": "the ratings' scale"})
    heads_only: bool = False
    overwrite: bool = False


if __name__ == "__main__":
    args, recipe = TrlParser((ScriptArguments, ClapRecipe)).parse_args_and_config()
    corpus = load_corpus(args.corpus, args.root, rating_range=args.rating_range)
    train_rank_clap(corpus, args.output_dir, recipe, heads_only=args.heads_only, overwrite=args.overwrite)

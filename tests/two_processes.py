"""Trains on an odd number of groups with a global batch of four, however many processes there are."""

import sys
from pathlib import Path

import torch
from datasets import Dataset
from helpers import tiny_synthesizer, token_clips
from peft import LoraConfig

from hf_emotion import EmoDPOConfig, EmoDPOTrainer, load_synthesizer, preference_groups


def train(codec, folder, world, lora, resume=None):
    model = tiny_synthesizer(codec)
    groups = preference_groups(Dataset.from_list(token_clips())).rows.take(9)
    schedule = {"num_train_epochs": 2, "learning_rate": 0.05, "optim": "sgd", "save_steps": 4, "disable_tqdm": True}
    sizes = {
        "per_device_train_batch_size": 2 // world,
        "per_device_eval_batch_size": 2,
        "gradient_accumulation_steps": 2,
    }
    args = EmoDPOConfig(str(folder), rejected="all", precompute_ref_log_probs=not lora, **schedule, **sizes)
    assert args.world_size == world
    adapter = LoraConfig(r=2, **model.lora_options()) if lora else None
    trainer = EmoDPOTrainer(model, args=args, train_dataset=groups, eval_dataset=groups.take(5), peft_config=adapter)
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_metrics("eval", trainer.evaluate())
    trainer.save_model()
    trainer.accelerator.wait_for_everyone()
    return load_synthesizer(folder).state_dict()


if __name__ == "__main__":
    for lora in (False, True):
        whole = Path(sys.argv[2], f"lora-{lora}")
        weights = train(sys.argv[1], whole, 2, lora)
        resumed = train(sys.argv[1], whole.with_suffix(".resumed"), 2, lora, str(whole / "checkpoint-4"))
        torch.testing.assert_close(resumed, weights)
    torch.distributed.destroy_process_group()

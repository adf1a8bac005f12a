# See `Trainer` in grounding/runs/settings.py. Add any other argument of Lightning's with +trainer.NAME=VALUE.
{}

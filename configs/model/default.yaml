# Our model is the default of each key. See `Model` in grounding/runs/settings.py.
{}

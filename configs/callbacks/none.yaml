# Add any Lightning callback with +callbacks.NAME._target_=CLASS.
{}

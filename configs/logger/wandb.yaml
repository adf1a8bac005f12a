mode: ${oc.env:WANDB_MODE,${wandb_default_mode:}} # offline, except under `wandb agent`
project: ${oc.env:WANDB_PROJECT,phrase-grounding}
entity: ${oc.env:WANDB_ENTITY,null}
name: ${oc.env:WANDB_NAME,null}
group: ${oc.env:WANDB_RUN_GROUP,null}
id: ${oc.env:WANDB_RUN_ID,null}

mode: ${oc.env:WANDB_MODE,offline} # offline | online | disabled
project: ${oc.env:WANDB_PROJECT,phrase-grounding}
entity: ${oc.env:WANDB_ENTITY,null}
name: ${oc.env:WANDB_NAME,null}
group: ${oc.env:WANDB_RUN_GROUP,null} # null: none, or in a sweep its folder's name
tags: null # for example [ablation,small]; null: WANDB_TAGS
id: ${oc.env:WANDB_RUN_ID,null} # null: a new one
examples: 4 # images logged at each validation
keep_checkpoint: false # online, upload best.ckpt as an artifact

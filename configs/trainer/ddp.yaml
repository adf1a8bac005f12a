strategy: ddp
devices: 2

format: mdetr

kind: imported
source: null # a file, a folder or a glob
skip_damaged: false # pass over rows that are cut short, in place of stopping

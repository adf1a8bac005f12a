kind: imported

format: jsonl

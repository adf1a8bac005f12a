from grounding.cli.train_chunker import main

if __name__ == "__main__":
    main()

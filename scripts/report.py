from grounding.cli.report import main

if __name__ == "__main__":
    main()

from grounding.cli.predict import main

if __name__ == "__main__":
    main()

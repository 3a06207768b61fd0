from gumption.cli.main import main

main()

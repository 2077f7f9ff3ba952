from trams.cli.app import main

main()

from wlac.cli.main import main

main()

from rlsvdpp.cli.app import main

main()

from drlcouple.cli import main

main()

from tensorfmt.cli import main

main()

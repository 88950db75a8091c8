from looptop.cli import main

main()

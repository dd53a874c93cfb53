from sway.cli import main

main()

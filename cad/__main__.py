from cad.cli.main import main

main()

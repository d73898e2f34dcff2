from dpb.cli.main import main

main()

from ctxfold.cli import main

main()

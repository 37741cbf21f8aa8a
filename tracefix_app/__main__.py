from tracefix_app.cli import main

main()

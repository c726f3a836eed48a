from eventsim.cli import main

main()

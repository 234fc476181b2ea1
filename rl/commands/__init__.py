"""One module per `brl` command. Each imports what is slow only once it runs."""

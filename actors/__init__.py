"""What makes an audit run: processes, sockets, workers and the command line."""

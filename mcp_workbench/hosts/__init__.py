"""What hosts and model APIs do to a server's tools and answers. The rules are data, in `hosts.yaml`."""

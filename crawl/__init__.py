"""Downloads URLs politely: it obeys robots.txt and limits the load on each host."""

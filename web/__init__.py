"""Makes the page for browsing the results, which is either written as a report or served."""

"""What is made to be looked at: offline HTML pages, and contact sheets as HTML or PNG."""

"""The same work as Perigee's rows, written for other array libraries."""

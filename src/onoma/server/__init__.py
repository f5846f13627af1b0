"""The HTTP service, the annotation app behind `onoma review`, and their web pages."""

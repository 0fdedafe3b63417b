standIn:
  image: localhost/standin:test

"""The ops, one family a file. An op's shape rule, forward rule and backward rule stand together."""

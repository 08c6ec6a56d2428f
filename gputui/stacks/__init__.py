"""Python stacks: taking them with py-spy, grouping them and adding them up."""

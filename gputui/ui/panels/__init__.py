"""What opens below the GPU rows. Each panel owns its actions and its drawing."""

"""From array expressions to a back end's steps: simplify, fuse, choose layouts, plan memory."""

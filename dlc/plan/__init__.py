"""From a buildspec to the images that it describes. Pure: no engine, network or clock."""

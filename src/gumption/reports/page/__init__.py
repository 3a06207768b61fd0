"""The page that `report` writes: runs read and grouped, diagnosed, plotted and laid out."""

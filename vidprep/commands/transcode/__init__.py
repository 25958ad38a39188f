"""`vidprep transcode`."""

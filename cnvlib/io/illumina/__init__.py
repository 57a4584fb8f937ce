"""What Illumina's scanners and software write: IDAT, GTC, BPM and EGT files."""

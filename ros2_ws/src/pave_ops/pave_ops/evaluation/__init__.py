"""The evaluation protocol of the paper's Appendix A.5."""

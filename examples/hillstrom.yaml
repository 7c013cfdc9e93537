# The shortest campaign: it scores its own rows. Put Kevin Hillstrom's hillstrom.csv (the
# MineThatData e-mail challenge, 2008) beside this file.
name: hillstrom
experiment:
  table: hillstrom.csv
  treatment: segment
  control: No E-Mail
  outcome: visit
  assignment: randomized
features: [recency, history, mens, womens, zip_code, newbie, channel]
